from ringfence_cli.main import main

main()
