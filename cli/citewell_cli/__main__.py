from citewell_cli.main import main

main()
