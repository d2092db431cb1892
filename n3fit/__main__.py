"""`python -m n3fit` is the `n3fit` command."""

from n3fit.cli.main import main

raise SystemExit(main())
