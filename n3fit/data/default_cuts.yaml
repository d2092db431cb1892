# The default cuts, which are NNPDF's. A point is kept if every rule that applies to it holds.
# These are written like a runcard's `added_filter_rules`: see docs/data.md.
rules:

# DIS: stay perturbative, and away from higher twists.
- {process_type: DIS_ALL, rule: Q2 > q2min and Q2 * (1 - x) / x > w2min}
- {process_type: DIS_NC_CHARM, FNS: FONLL-A, rule: Q2 > 4 and (Q2 > 10 or x > 0.001)}
- {process_type: DIS_NC_CHARM, FNS: FONLL-C, IC: 1, rule: Q2 > 8}
- {process_type: DIS_NC_CHARM, FNS: FONLL-E, IC: 1, rule: Q2 > 8}

# Fixed-target Drell-Yan: stay away from the production threshold.
- dataset: DYE866_Z0_800GEV_PXSEC
  local_variables: {tau: M2 / sqrts**2}
  rule: tau <= maxTau and fabs(2 * y / log(tau)) <= 0.663
- dataset: DYE605_Z0_38P8GEV_DW_PXSEC
  local_variables: {tau: M2 / sqrts**2}
  rule: tau <= maxTau and fabs(2 * y / log(tau)) <= 0.663

# W and Z production.
- {dataset: D0_WPWM_1P96TEV_ASY, PTO: NNLO+, rule: fabs(central_value) >= 0.03}
- {dataset: LHCB_DY_7TEV_MUON_Y, PTO: NNLO+, rule: y >= 2.25}
- {dataset: LHCB_DY_8TEV_MUON_Y, PTO: NNLO+, rule: y >= 2.25}
- {dataset: LHCB_WPWM_7TEV_MUON_Y, PTO: NNLO+, rule: y >= 2.25}
- {dataset: LHCB_WPWM_8TEV_MUON_Y, PTO: NNLO+, rule: y >= 2.25}
- {dataset: LHCB_Z0_7TEV_MUON_Y, PTO: NNLO+, rule: y >= 2.25}
- {dataset: LHCB_Z0_8TEV_MUON_Y, PTO: NNLO+, rule: y >= 2.25}
- {dataset: LHCB_Z0_13TEV_DIELECTRON-Y, PTO: NNLO+, rule: y >= 2.20}
- {dataset: LHCB_Z0_13TEV_DIMUON-Y, PTO: NNLO+, rule: y >= 2.20}
- {dataset: CMS_Z0_7TEV_DIMUON_2D, rule: sqrt(m_Z2) <= 200 and y <= 2.2}
- {dataset: CMS_Z0_7TEV_DIMUON_2D, PTO: NNLO-, rule: sqrt(m_Z2) >= 30}
- {dataset: ATLAS_Z0_7TEV_LOMASS_M, PTO: NNLO-, rule: idat >= 2}
- {dataset: ATLAS_Z0_7TEV_49FB_HIMASS, rule: m_ll <= 200}
- {dataset: ATLAS_Z0_8TEV_LOWMASS_M-Y, rule: sqrt(m_Z2) <= 116}
- {dataset: CMS_Z0_13TEV_AFB, rule: m_ll < 86 or m_ll > 96}

# W and Z with a jet.
- {dataset: ATLAS_WJ_8TEV_WP-PT, rule: pT >= 30}
- {dataset: ATLAS_WJ_8TEV_WM-PT, rule: pT >= 30}
- {dataset: ATLAS_Z0J_8TEV_PT-M, rule: pT >= 30}
- {dataset: ATLAS_Z0J_8TEV_PT-Y, rule: 30 <= pT <= 150}
- {dataset: ATLAS_Z0J_13TEV_PT_LL, rule: 30 <= pT <= 150}
- {dataset: CMS_Z0J_8TEV_PT-Y, rule: 30 <= pT <= 170 and abs_y <= 1.6}
- {dataset: CMS_Z0J_13TEV_PT-M, rule: 30 <= pT <= 170 and m_ll >= 76}

# Jets.
- {dataset: CMS_1JET_8TEV_PTY, rule: pT >= 74}
- {dataset: H1_1JET_319GEV_290PB-1_DIF_PTQ2, rule: pT**2 + Q2 > 100}
- {dataset: H1_2JET_319GEV_290PB-1_DIF_PTQ2, rule: pT**2 + Q2 > 100}

# Normalised top distributions lose one bin, which the others determine.
- {dataset: CMS_TTBAR_8TEV_2L_DIF_MTTBAR-YT-NORM, rule: idat != 8}
- {dataset: ATLAS_TTBAR_8TEV_LJ_DIF_PTT-NORM, rule: pT_t < 450}
- {dataset: ATLAS_TTBAR_8TEV_LJ_DIF_YT-NORM, rule: y_t < 2.05}
- {dataset: ATLAS_TTBAR_8TEV_LJ_DIF_YTTBAR-NORM, rule: y_ttBar < 1.90}
- {dataset: ATLAS_TTBAR_8TEV_LJ_DIF_MTTBAR-NORM, rule: m_ttBar < 1350}
- {dataset: ATLAS_TTBAR_8TEV_2L_DIF_YTTBAR-NORM, rule: y_ttBar < 2.00}
- {dataset: ATLAS_TTBAR_8TEV_2L_DIF_MTTBAR-NORM, rule: m_ttBar < 1000}
- {dataset: ATLAS_TTBAR_13TEV_HADR_DIF_MTTBAR-NORM, rule: m_ttBar < 2130.625}
- {dataset: ATLAS_TTBAR_13TEV_HADR_DIF_YTTBAR-NORM, rule: y_ttBar < 1.995}
- {dataset: ATLAS_TTBAR_13TEV_HADR_DIF_MTTBAR-YTTBAR-NORM, rule: m_ttBar < 1985 or y_ttBar < 1.645}
- {dataset: ATLAS_TTBAR_13TEV_LJ_DIF_PTT-NORM, rule: pT_t < 737.5}
- {dataset: ATLAS_TTBAR_13TEV_LJ_DIF_YT-NORM, rule: y_t < 2.1}
- {dataset: ATLAS_TTBAR_13TEV_LJ_DIF_YTTBAR-NORM, rule: y_ttBar < 2.15}
- {dataset: ATLAS_TTBAR_13TEV_LJ_DIF_MTTBAR-NORM, rule: m_ttBar < 1750}
- {dataset: ATLAS_TTBAR_13TEV_LJ_DIF_MTTBAR-PTT-NORM, rule: m_ttBar < 1500 or pT_t < 640}
- {dataset: ATLAS_TTBAR_13TEV_LJ_DIF_PTT-YT-NORM, rule: pT_t < 650 or y_t < 2.0}
- {dataset: CMS_TTBAR_8TEV_LJ_DIF_YT-NORM, rule: y_t < 2.01}
- {dataset: CMS_TTBAR_8TEV_LJ_DIF_YTTBAR-NORM, rule: y_ttBar < 1.82}
- {dataset: CMS_TTBAR_13TEV_LJ_DIF_PTT-NORM, rule: pT_t < 1250}
- {dataset: CMS_TTBAR_13TEV_LJ_DIF_YT-NORM, rule: y_t < 2.25}
- {dataset: CMS_TTBAR_13TEV_LJ_DIF_YTTBAR-NORM, rule: y_ttBar < 2.1}
- {dataset: CMS_TTBAR_13TEV_LJ_DIF_MTTBAR-NORM, rule: m_ttBar < 2900}
- {dataset: CMS_TTBAR_13TEV_LJ_DIF_MTTBAR-YTTBAR-NORM, rule: m_ttBar < 2250 or y_ttBar < 1.7}
