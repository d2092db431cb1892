"""The parts of a commondata folder's `metadata.yaml` that a fit uses. Other keys are for plots."""

from typing import Any

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt


class Theory(BaseModel, extra="forbid"):
    FK_tables: list[list[str]] = Field(min_length=1)
    operation: str | None = None
    conversion_factor: FiniteFloat = 1.0
    normalization: dict[str, FiniteFloat] | None = None
    shifts: dict[str, NonNegativeInt] | None = None


class Variant(BaseModel, extra="forbid"):
    """Fields that replace the observable's own, each as a whole."""

    data_central: str | None = None
    data_uncertainties: list[str] | None = None
    theory: Theory | None = None
    experiment: str | None = None


class Kinematics(BaseModel):
    file: str


class Observable(BaseModel):
    observable_name: str
    ndata: PositiveInt
    process_type: str
    kinematic_coverage: list[str]
    kinematics: Kinematics
    data_central: str | None = None
    data_uncertainties: list[str] = []
    theory: Theory | None = None
    variants: dict[str, Variant] | None = None


class Origin(BaseModel):
    experiment: str | None  #: empty where only the variants say
    nnpdf31_process: str | None


class Folder(BaseModel):
    nnpdf_metadata: Origin
    #: Left unchecked here, so that a fault in one observable does not block the others.
    implemented_observables: list[dict[str, Any]]
