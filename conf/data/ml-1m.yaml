# MovieLens-1M (GroupLens), labelled and split as in AutoInt, but with the user's and the film's ID.
download:
  files:
    - url: https://files.grouplens.org/datasets/movielens/ml-1m.zip
      checksum: md5:c4d9eecfca2ab87c1945afe126590906
  folder: ml-1m
path: ratings.dat
encoding: latin-1
columns: [user, item, rating, time]
user: user
item: item
time: time
label: rating
threshold: 4
drop: {rating: [3]}
outcomes: [rating]
split: {random: true}
derive:
  year: {source: title, pattern: '\((\d{4})\)\s*$'}
users:
  path: users.dat
  columns: [user, gender, age, occupation, zip]
items:
  path: movies.dat
  columns: [item, title, genres]
  features: [year, genres]
categorical: [age, occupation, zip, year]
