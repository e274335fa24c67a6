# HetRec 2011 Last.fm (Cantador et al.; non-commercial use). Listens only, with no times.
download:
  files:
    - url: https://files.grouplens.org/datasets/hetrec2011/hetrec2011-lastfm-2k.zip
      checksum: sha256:6738f48195667ff03caaab4d32ca9a3133d8cc026b7c3cdaf6ce1010e913c59c
path: user_artists.dat
user: userID
item: artistID
relations:
  friends: {path: user_friends.dat, between: [userID, friendID], types: [user, user]}
  # Who gave a tag is left out: people tag the artists that they listen to, which is the label.
  tagged: {path: user_taggedartists.dat, between: [artistID, tagID], types: [item, tag]}
