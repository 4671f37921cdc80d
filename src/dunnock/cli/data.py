"""`dunnock data`."""

from typing import Annotated

from typer import Argument

from dunnock.cli.printing import print_line, print_table


def data(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="Data sets to download; prints their paths."),
    ] = None,
) -> None:
    """List or download well-known data sets and word vectors."""
    from dunnock.datasets.catalogue import catalogue, data_folder, is_present
    from dunnock.datasets.download import fetch

    for name in names or ():
        for path in fetch(name):
            print_line(str(path))
    if not names:
        rows = [
            (name, entry.task, "yes" if is_present(name) else "", entry.licence)
            for name, entry in catalogue().items()
        ]
        print_table([("Name", "Task", "Here", "Licence"), *rows], "<<<<")
        print_line(f"They are kept in {data_folder()}; DUNNOCK_DATA names another folder.")
