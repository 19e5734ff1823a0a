from gpucert.cli import main

raise SystemExit(main())
