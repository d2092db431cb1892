# Written by `n3fit scan`, with the hash c2098b900bcf
# `parameters` are those of trial 1.
description: A very small scan, kept to test that stored folders still open
dataset_inputs:
- {dataset: SLAC_NC_NOTFIXED_D_EM-F2, variant: legacy_dw}
- {dataset: HERA_NC_300GEV_EP-SIGMARED, variant: legacy}
theory: {theoryid: 90000001}
datacuts: {t0pdfset: n3fit_dis_t0}
fitting: {savepseudodata: false}
parameters:
  nodes_per_layer: [6, 8]
  activation_per_layer: [tanh, linear]
  initializer: glorot_normal
  layer_type: dense
  dropout: 0.0
  epochs: 500
  stopping_patience: 0.6
  stopping_delta: 0.0
  threshold_chi2: 3.5
  optimizer: {optimizer_name: Nadam, learning_rate: 0.01, clipnorm: 6.073e-06}
  positivity: {initial: 184.8, threshold: 1.0e-06}
  integrability: {initial: 10.0}
