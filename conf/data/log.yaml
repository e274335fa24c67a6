# Your own log: data=log data.path=log.csv data.user=COL data.item=COL data.label=COL data.time=COL
name: log
