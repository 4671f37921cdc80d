from dunnock.cli.main import run

run()
