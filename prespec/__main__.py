from prespec.cli import main

main(prog_name="prespec")
