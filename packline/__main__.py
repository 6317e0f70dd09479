from packline.cli import main

raise SystemExit(main())
