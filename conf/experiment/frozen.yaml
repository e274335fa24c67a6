# Held-out rows that see every earlier row, against ones that see the training rows only.
variants:
  gmt: []
  frozen: [visibility=frozen]
