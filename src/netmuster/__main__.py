from netmuster.cli.main import main

main()
