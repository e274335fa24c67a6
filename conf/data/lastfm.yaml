# HetRec 2011 Last.fm (Cantador et al.; non-commercial use). Listens only, with no times.
root: ???
path: user_artists.dat
user: userID
item: artistID
negatives: {sampler: popularity, per_positive: 1}
relations:
  friends: {path: user_friends.dat, between: [userID, friendID], types: [user, user]}
  # Who gave a tag is left out: people tag the artists that they listen to, which is the label.
  tagged: {path: user_taggedartists.dat, between: [artistID, tagID], types: [item, tag]}
