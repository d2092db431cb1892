"""The strong coupling α_s, from a fit of it together with the PDFs. See docs/alphas.md."""
