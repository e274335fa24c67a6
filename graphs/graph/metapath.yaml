# Walks along sequences of node types. Name your own as metapaths: [[user, item, tag, item]].
sampler: metapath
