from gmtctr.cli import main

raise SystemExit(main())
