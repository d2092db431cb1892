ID: 90_000_101
Comments: NLO QCD for polarised DIS, with FONLL-A, target-mass corrections and exact evolution.

PTO: 1
FNS: FONLL-A
IC: 0
TMC: 3
ModEv: EXA
Q0: 1.0
alphas: 0.118
Qref: 91.2

mc: 1.51
mb: 4.92
mt: 172.5
MP: 0.938
MZ: 91.1876
MW: 80.398
GF: 1.1663787e-05
SIN2TW: 0.23126
CKM: [0.97428, 0.2253, 0.00347, 0.2252, 0.97345, 0.041, 0.00862, 0.0403, 0.999152]
