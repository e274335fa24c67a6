# MovieTweetings 100K (Dooms et al., 2013; MIT), from github.com/sidooms/MovieTweetings.
download:
  files:
    - url: https://raw.githubusercontent.com/sidooms/MovieTweetings/master/snapshots/100K/ratings.dat
      checksum: sha256:c0dd868c2632d10002ebc928ddc5345f33adeaa59eca52c2941c26a2c5e36fd6
    - url: https://raw.githubusercontent.com/sidooms/MovieTweetings/master/snapshots/100K/movies.dat
      checksum: sha256:e63fb84bc734e3c574f135634a40d3cbafab22b8f94f5fc0b80f80d1d2076efc
path: ratings.dat
columns: [user, item, rating, time]
user: user
item: item
time: time
label: rating
threshold: 8
outcomes: [rating]
derive:
  year: {source: title, pattern: '\((\d{4})\)\s*$'}
items:
  path: movies.dat
  columns: [item, title, genres]
  features: [year, genres]
categorical: [year]
