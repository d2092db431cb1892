# The strong coupling from the data of dis.yml:  n3fit alphas dis_alphas -n 100
# The first run builds the varied theories, which needs the extra `theory`.
extends: dis
description: α_s at NNLO from deep-inelastic data, with missing higher orders and power corrections
solver: gauss-newton

theory_parameters:
- name: alphas

theorycovmatconfig:
  point_prescriptions: ["7 point"]

# T (1 + H(x)/Q²), with H linear between the nodes. `yshift` is its prior width there, in GeV².
power_corrections:
  pc_parameters:
    f2p: &higher_twist
      nodes: [0, 0.01, 0.1, 0.3, 0.5, 0.7, 1]
      yshift: [0.2, 0.2, 0.2, 0.2, 0.5, 1, 1]
    f2d: *higher_twist
    dis_cc: *higher_twist
