# MovieLens-100K (GroupLens), as the atomic files that come with RecBole.
root: ???
source: the recbole package, under dataset_example/ml-100k
path: ml-100k.inter
user: user_id:token
item: item_id:token
time: timestamp:float
label: rating:float
threshold: 4
drop: {"rating:float": [3]}
outcomes: ["rating:float"]
users:
  path: ml-100k.user
  features: ["age:token", "gender:token", "occupation:token"]
items:
  path: ml-100k.item
  features: ["release_year:token", "class:token_seq"]
lists: {"class:token_seq": " "}
categorical: ["release_year:token"]
numeric: ["age:token"]
