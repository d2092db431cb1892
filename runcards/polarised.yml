# The proton's helicity distributions:  n3fit run polarised -n 100
description: NLO fit to inclusive polarised deep-inelastic data

dataset_inputs:
- {dataset: COMPASS15_NC_NOTFIXED_MUP_G1}
- {dataset: COMPASS15_NC_NOTFIXED_MUD_G1}
- {dataset: E142_NC_NOTFIXED_EN_G1}
- {dataset: E143_NC_NOTFIXED_EP_G1}
- {dataset: E143_NC_NOTFIXED_ED_G1}
- {dataset: E154_NC_9GEV_EN_G1}
- {dataset: E155_NC_9GEV_EN_G1F1RATIO}
- {dataset: E155_NC_9GEV_EP_G1F1RATIO}
- {dataset: EMC_NC_NOTFIXED_MUP_G1}
- {dataset: HERMES_NC_7GEV_ED_G1}
- {dataset: HERMES_NC_7GEV_EP_G1}
- {dataset: HERMES97_NC_7GEV_EN_G1}
- {dataset: JLABE06_NC_3GEV_EN_G1F1RATIO}
- {dataset: JLABEG1B_NC_NOTFIXED_EP_G1F1RATIO}
- {dataset: JLABEG1B_NC_NOTFIXED_ED_G1F1RATIO}
- {dataset: JLABE97_NC_NOTFIXED_EN_G1}
- {dataset: JLABE99_NC_3GEV_EN_G1F1RATIO}
- {dataset: JLABEG1DVCS_NC_5GEV_ED_G1F1RATIO}
- {dataset: JLABEG1DVCS_NC_3GEV_EP_G1F1RATIO}
- {dataset: SMC_NC_NOTFIXED_MUD_G1}
- {dataset: SMC_NC_NOTFIXED_MUP_G1}
- {dataset: SMCSX_NC_24GEV_MUD_G1F1RATIO}
- {dataset: SMCSX_NC_17GEV_MUP_G1F1RATIO}

theory: {theoryid: 90_000_101}

datacuts:
  t0pdfset: n3fit_polarised_t0
  unpolarized_bc: n3fit_nlo_bound   # for F1 in the asymmetries, and for positivity
  q2min: 1                          # GeV²
  w2min: 4

solver: gauss-newton

# Inclusive data cannot tell quarks from antiquarks, so only positivity constrains v and v3.
# With α below 1, every first moment is finite.
fitting:
  fitbasis: POLARIZED_EVOL_CMP
  sum_rules: TSR                    # ΔT3 and ΔT8 have the moments that baryon decays give
  basis:
  - {fl: sng, smallx: [0.1, 0.9], largex: [1.5, 3.5], trainable: false}
  - {fl: g, smallx: [0.1, 0.9], largex: [2.5, 5.5], trainable: false}
  - {fl: t3, smallx: [0.1, 0.9], largex: [1.5, 3.5], trainable: false}
  - {fl: t8, smallx: [0.1, 0.9], largex: [1.5, 3.5], trainable: false}
  - {fl: v, smallx: [0.1, 0.9], largex: [1.5, 3.5], trainable: false}
  - {fl: v3, smallx: [0.1, 0.9], largex: [1.5, 3.5], trainable: false}

# |Δf| ≤ f + σ, at Q² = 5 GeV²
positivity_bound: {n_std: 1}
positivity:
  posdatasets:
  - {dataset: NNPDF_POS_2P24GEV_XGL-POLARIZED, maxlambda: 1e8}
  - {dataset: NNPDF_POS_2P24GEV_XSQSUM-POLARIZED, maxlambda: 1e8}
  - {dataset: NNPDF_POS_2P24GEV_XUQ-POLARIZED, maxlambda: 1e8}
  - {dataset: NNPDF_POS_2P24GEV_XUB-POLARIZED, maxlambda: 1e8}
  - {dataset: NNPDF_POS_2P24GEV_XDQ-POLARIZED, maxlambda: 1e8}
  - {dataset: NNPDF_POS_2P24GEV_XDB-POLARIZED, maxlambda: 1e8}

integrability:
  integdatasets:
  - {dataset: NNPDF_INTEG_1GEV_XGL-POLARIZED, maxlambda: 100}
  - {dataset: NNPDF_INTEG_1GEV_XSIGMA-POLARIZED, maxlambda: 100}
  - {dataset: NNPDF_INTEG_1GEV_XV-POLARIZED, maxlambda: 100}
  - {dataset: NNPDF_INTEG_1GEV_XV3-POLARIZED, maxlambda: 100}
