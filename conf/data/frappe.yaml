# Frappe (Baltrunas et al., 2015): uses of mobile apps in context, each with two sampled negatives.
download:
  files:
    - url: https://www.baltrunas.info/_files/archives/be17b7_474755a5e9684a749a012516d04fb456.zip
      checksum: sha256:4adc616de57170f282397f6e6e30215f97fa7ad1b7f40bd12ef5dceaaf3e9b4e
  folder: Mobile_Frappe/frappe
path: frappe.csv
user: user
item: item
context: [daytime, weekday, isweekend, homework, cost, weather, country, city]
categorical: [city]
negatives: {sampler: uniform, per_positive: 2}
min_count: 1
