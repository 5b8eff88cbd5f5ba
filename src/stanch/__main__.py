from stanch.cli.main import main

main()
