from kitbuild.cli.main import main

main()
