# MovieTweetings 100K (Dooms et al., 2013; MIT), from github.com/sidooms/MovieTweetings.
root: ???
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
