from pytest_aigate.cli.main import main

main(prog_name="aigate")
