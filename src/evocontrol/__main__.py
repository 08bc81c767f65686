from evocontrol.cli.main import main

main()
