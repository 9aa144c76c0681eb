from mmid.cli.app import main

main()
