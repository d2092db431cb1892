description: A scan of the DIS fit's methodology on validation alone

hyperscan_config:
  architecture:
    n_layers: [1, 2, 3]
    min_units: 10
    max_units: 45
    activations: [tanh, sigmoid]
    initializers: [glorot_normal, glorot_uniform]
  optimizer:
  - optimizer_name: Nadam
    learning_rate: {sampling: log, min: 5e-4, max: 2e-2}
    clipnorm: {sampling: log, min: 1e-7, max: 1e-3}
  - optimizer_name: Adam
    learning_rate: {sampling: log, min: 5e-4, max: 2e-2}
    clipnorm: {sampling: log, min: 1e-7, max: 1e-3}
  - optimizer_name: Amsgrad
    learning_rate: {sampling: log, min: 5e-4, max: 2e-2}
    clipnorm: {sampling: log, min: 1e-7, max: 1e-3}
  stopping: {min_epochs: 4000, max_epochs: 17000, min_patience: 0.05, max_patience: 0.3}
  positivity: {min_initial: 10, max_initial: 1000}

scan:
  test_weight: 0   # The same test set is held out and recorded, but has no say.
  # One dataset of each kind of experiment, chosen before any trial was run.
  set_aside:
  - NMC_NC_NOTFIXED_P_EM-SIGMARED
  - CHORUS_CC_NOTFIXED_PB_NB-SIGMARED
  - HERA_NC_251GEV_EP-SIGMARED

dataset_inputs:
# Charged leptons on fixed targets
- {dataset: NMC_NC_NOTFIXED_EM-F2, variant: legacy_dw}
- {dataset: NMC_NC_NOTFIXED_P_EM-SIGMARED, variant: legacy}
- {dataset: SLAC_NC_NOTFIXED_P_EM-F2, variant: legacy_dw}
- {dataset: SLAC_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
- {dataset: BCDMS_NC_NOTFIXED_P_EM-F2, variant: legacy_dw}
- {dataset: BCDMS_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
# Neutrinos; MAS holds the NNLO charm-mass corrections
- {dataset: CHORUS_CC_NOTFIXED_PB_NU-SIGMARED, variant: legacy_dw}
- {dataset: CHORUS_CC_NOTFIXED_PB_NB-SIGMARED, variant: legacy_dw}
- {dataset: NUTEV_CC_NOTFIXED_FE_NU-SIGMARED, variant: legacy_dw, cfac: [MAS]}
- {dataset: NUTEV_CC_NOTFIXED_FE_NB-SIGMARED, variant: legacy_dw, cfac: [MAS]}
# HERA
- {dataset: HERA_NC_318GEV_EM-SIGMARED, variant: legacy}
- {dataset: HERA_NC_225GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_251GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_300GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_CC_318GEV_EM-SIGMARED, variant: legacy}
- {dataset: HERA_CC_318GEV_EP-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EAVG_CHARM-SIGMARED, variant: legacy}
- {dataset: HERA_NC_318GEV_EAVG_BOTTOM-SIGMARED, variant: legacy}

theory:
  theoryid: 90_000_001

datacuts:
  t0pdfset: n3fit_dis_t0   # its predictions scale the multiplicative uncertainties
  q2min: 3.49              # GeV²
  w2min: 12.5

genrep: true               # each replica fits its own fluctuation of the data
mcseed: 1                  # for those fluctuations,
nnseed: 3                  # and for the first weights

parameters:
  nodes_per_layer: [25, 20, 8]
  activation_per_layer: [tanh, tanh, linear]
  initializer: glorot_normal
  optimizer: {optimizer_name: Nadam, learning_rate: 2.621e-3, clipnorm: 6.073e-6}
  epochs: 17000
  stopping_patience: 0.1   # stop after this share of `epochs` without a new best
  threshold_chi2: 3.5
  positivity: {initial: 184.8}
  integrability: {initial: 10}

# xf = x^(1−α) (1−x)^β NN(x), with α drawn from `smallx` and β from `largex`
fitting:
  fitbasis: EVOL
  basis:
  - {fl: sng, smallx: [1.089, 1.119], largex: [1.475, 3.119], trainable: false}
  - {fl: g, smallx: [0.7504, 1.098], largex: [2.814, 5.669], trainable: false}
  - {fl: v, smallx: [0.479, 0.7384], largex: [1.549, 3.532], trainable: false}
  - {fl: v3, smallx: [0.1073, 0.4397], largex: [1.733, 3.458], trainable: false}
  - {fl: v8, smallx: [0.5507, 0.7837], largex: [1.516, 3.356], trainable: false}
  - {fl: t3, smallx: [-0.4506, 0.9305], largex: [1.745, 3.424], trainable: false}
  - {fl: t8, smallx: [0.5877, 0.8687], largex: [1.522, 3.515], trainable: false}
  - {fl: t15, smallx: [1.089, 1.141], largex: [1.492, 3.222], trainable: false}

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
