from irspack import DenseSLIMRecommender

from tests.adapters.cases import as_matrix, assert_close


def test_the_docs_class_matches_the_original(run_docs, purchases):
    X = as_matrix(purchases)
    ours, theirs = (
        model(X, reg=500).learn().get_score_block(0, X.shape[0])
        for model in (run_docs("irspack")["NativeEASE"], DenseSLIMRecommender)
    )
    assert_close(ours, theirs)


def test_the_papers_lines(run_docs):
    run_docs("The paper's NumPy lines")
