"""Tables of measurements: reading them, matching their bins, and counting their uncertainties.

`table_files.py` reads a file into the types of `table.py`. `table_data.py` then joins the table,
its matrices and its predictions, and `budget.py` makes its covariance.
"""
