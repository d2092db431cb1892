"""PDFs made elsewhere: members of LHAPDF sets, evaluated in our evolution basis."""

from n3fit.pdf.member import Member, find_member
from n3fit.pdf.values import PDF, evolution_values

__all__ = ["PDF", "Member", "evolution_values", "find_member"]
