"""The `ease-native` command."""

from importlib.util import find_spec


def main() -> None:
    if not all(map(find_spec, ("typer", "rich"))):
        raise SystemExit('The ease-native command needs the extra "cli": pip install ".[cli]"')

    from ease_native import _cli

    _cli.main()


if __name__ == "__main__":
    main()
