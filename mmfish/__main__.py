from mmfish.cli import main

raise SystemExit(main())
