from patchgate.cli import main

main()
