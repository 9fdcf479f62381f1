from dialaug.cli import main

main()
