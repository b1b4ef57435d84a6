"""MkDocs hooks that write the API reference and complete the navigation.

The reference is made from the package itself, so a new public name or module needs no entry here.
"""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import ease_native

ROOT = Path(__file__).parents[2]


def public_modules() -> list[str]:
    """Name the modules below the package. They are not imported, as adapters need frameworks."""
    paths = (ROOT / "ease_native").rglob("*.py")
    names = (".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths)
    modules = (name.removesuffix(".__init__") for name in names)
    public = (name for name in modules if "." in name and "._" not in name)
    return sorted(public, key=lambda name: (".adapters" in name, name))


def reference_pages() -> dict[str, str]:
    """Return the Markdown of each page by its title. Each model has a page to itself."""

    def whole_page(path: str) -> str:
        return f"::: {path}\n    options: {{heading_level: 1, show_root_full_path: true}}\n"

    names = sorted(ease_native.__all__, key=lambda name: (name[0].isupper(), name))
    models = [name for name in names if hasattr(getattr(ease_native, name), "recommend")]
    pages = {name: whole_page(f"ease_native.{name}") for name in models}
    others = (f"::: ease_native.{name}\n" for name in names if name not in models)
    pages["ease_native"] = "\n".join([f"# ease_native\n\n{ease_native.__doc__}\n", *others])
    for module in public_modules():
        pages[module.removeprefix("ease_native.")] = whole_page(module)
    return pages


def pages_in(entry: str | list | dict) -> set[str]:
    """Return the paths of the pages in a part of the navigation."""
    if isinstance(entry, str):
        return {entry}
    children = entry.values() if isinstance(entry, dict) else entry
    return {page for child in children for page in pages_in(child)}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    written = {file.src_uri for file in files.documentation_pages()}
    (how_to,) = (entry["How to"] for entry in config.nav if "How to" in entry)
    how_to += sorted(written - pages_in(config.nav))

    reference = []
    for title, text in reference_pages().items():
        files.append(File.generated(config, f"reference/{title}.md", content=text))
        reference.append({title: f"reference/{title}.md"})
    config.nav.append({"API reference": reference})
    return files
