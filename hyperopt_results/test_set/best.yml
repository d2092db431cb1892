# Written by `n3fit scan`, with the hash 847ae9383444
# `parameters` are those of trial 89.
description: A scan of the DIS fit's methodology against a test set
dataset_inputs:
- {dataset: NMC_NC_NOTFIXED_EM-F2, variant: legacy_dw}
- {dataset: NMC_NC_NOTFIXED_P_EM-SIGMARED, variant: legacy}
- {dataset: SLAC_NC_NOTFIXED_P_EM-F2, variant: legacy_dw}
- {dataset: SLAC_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
- {dataset: BCDMS_NC_NOTFIXED_P_EM-F2, variant: legacy_dw}
- {dataset: BCDMS_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
- {dataset: CHORUS_CC_NOTFIXED_PB_NU-SIGMARED, variant: legacy_dw}
- {dataset: CHORUS_CC_NOTFIXED_PB_NB-SIGMARED, variant: legacy_dw}
- dataset: NUTEV_CC_NOTFIXED_FE_NU-SIGMARED
  variant: legacy_dw
  cfac: [MAS]
- dataset: NUTEV_CC_NOTFIXED_FE_NB-SIGMARED
  variant: legacy_dw
  cfac: [MAS]
- {dataset: HERA_NC_318GEV_EM-SIGMARED, variant: legacy}
- {dataset: HERA_NC_225GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_251GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_300GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_CC_318GEV_EM-SIGMARED, variant: legacy}
- {dataset: HERA_CC_318GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EAVG_CHARM-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EAVG_BOTTOM-SIGMARED, variant: legacy}
theory: {theoryid: 90000001}
datacuts: {t0pdfset: n3fit_dis_t0, q2min: 3.49, w2min: 12.5}
genrep: true
mcseed: 1
nnseed: 3
parameters:
  nodes_per_layer: [10, 18, 17, 8]
  activation_per_layer: [sigmoid, sigmoid, sigmoid, linear]
  initializer: glorot_normal
  layer_type: dense
  dropout: 0.0
  epochs: 11723
  stopping_patience: 0.1
  stopping_delta: 0.0
  threshold_chi2: 3.5
  optimizer: {optimizer_name: Adam, learning_rate: 0.001737174018, clipnorm: 1.216526903e-05}
  positivity: {initial: 343.7869606, threshold: 1.0e-06}
  integrability: {initial: 10.0}
fitting:
  fitbasis: EVOL
  basis:
  - fl: sng
    smallx: [1.089, 1.119]
    largex: [1.475, 3.119]
    trainable: false
  - fl: g
    smallx: [0.7504, 1.098]
    largex: [2.814, 5.669]
    trainable: false
  - fl: v
    smallx: [0.479, 0.7384]
    largex: [1.549, 3.532]
    trainable: false
  - fl: v3
    smallx: [0.1073, 0.4397]
    largex: [1.733, 3.458]
    trainable: false
  - fl: v8
    smallx: [0.5507, 0.7837]
    largex: [1.516, 3.356]
    trainable: false
  - fl: t3
    smallx: [-0.4506, 0.9305]
    largex: [1.745, 3.424]
    trainable: false
  - fl: t8
    smallx: [0.5877, 0.8687]
    largex: [1.522, 3.515]
    trainable: false
  - fl: t15
    smallx: [1.089, 1.141]
    largex: [1.492, 3.222]
    trainable: false
positivity:
  posdatasets:
  - {dataset: NNPDF_POS_2P24GEV_F2U, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_F2D, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_F2S, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_F2C, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_FLL, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_XGL, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_XUQ, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_XUB, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_XDQ, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_XDB, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_XSQ, maxlambda: 1000000.0}
  - {dataset: NNPDF_POS_2P24GEV_XSB, maxlambda: 1000000.0}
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
