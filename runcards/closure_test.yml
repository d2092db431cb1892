# A closure study of the quick start's fit:  n3fit closure closure_test --fits 10 -n 20
description: Closure test of a DIS fit

closuretest:
  fakedata: true
  fakepdf: n3fit_dis_t0   # the truth
  fakenoise: true         # level 1; with `genrep`, which is the default, level 2
  filterseed: 1

# To compare settings, add for instance:
# study:
#   vary: {parameters.epochs: [2000, 5000, 17000]}

dataset_inputs:
- {dataset: HERA_NC_318GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EM-SIGMARED, variant: legacy}
- {dataset: HERA_CC_318GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_CC_318GEV_EM-SIGMARED, variant: legacy}
- {dataset: BCDMS_NC_NOTFIXED_P_EM-F2, variant: legacy_dw}
- {dataset: BCDMS_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
- {dataset: NMC_NC_NOTFIXED_EM-F2, variant: legacy_dw}
- {dataset: CHORUS_CC_NOTFIXED_PB_NU-SIGMARED, variant: legacy_dw}
- {dataset: CHORUS_CC_NOTFIXED_PB_NB-SIGMARED, variant: legacy_dw}
- {dataset: NUTEV_CC_NOTFIXED_FE_NU-SIGMARED, variant: legacy_dw, cfac: [MAS]}
- {dataset: NUTEV_CC_NOTFIXED_FE_NB-SIGMARED, variant: legacy_dw, cfac: [MAS]}

theory: {theoryid: 90_000_001}
datacuts: {t0pdfset: n3fit_dis_t0}

positivity:
  posdatasets:
  - {dataset: NNPDF_POS_2P24GEV_F2U, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_F2D, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_F2S, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_F2C, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_FLL, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XGL, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XUQ, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XUB, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XDQ, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XDB, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XSQ, maxlambda: 1e6}
  - {dataset: NNPDF_POS_2P24GEV_XSB, maxlambda: 1e6}

# Where positivity is imposed
added_filter_rules:
- {dataset: NNPDF_POS_2P24GEV_F2C, rule: x < 0.74}
- {dataset: NNPDF_POS_2P24GEV_FLL, rule: x > 5e-7}
- {dataset: NNPDF_POS_2P24GEV_XGL, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XUQ, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XUB, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XDQ, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XDB, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XSQ, rule: x > 0.1}
- {dataset: NNPDF_POS_2P24GEV_XSB, rule: x > 0.1}

integrability:
  integdatasets:
  - {dataset: NNPDF_INTEG_3GEV_XT3, maxlambda: 100}
  - {dataset: NNPDF_INTEG_3GEV_XT8, maxlambda: 100}
