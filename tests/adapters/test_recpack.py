from recpack.algorithms import EASE

from tests.adapters.cases import as_matrix, assert_close


def test_the_docs_class_matches_the_original(run_docs, purchases):
    X = as_matrix(purchases)
    ours, theirs = (
        model(l2=500).fit(X).predict(X).toarray()
        for model in (run_docs("RecPack")["NativeEASE"], EASE)
    )
    assert_close(ours, theirs)
