# Every model with its defaults.
overrides:
  - "model=\
    popularity,lr,fm,ffm,fwfm,afm,nfm,hoafm,ehafm,dnn,fnn,pnn,wide_deep,deepfm,dcn,dcnv2,deep_crossing,\
    xdeepfm,fibinet,fgcnn,ifm,difm,autoint,autoint_plus,interhat,interhat_s,dcfm,apnn,adnfm,\
    finalmlp,masknet,lightgbm,lightgbm_page,din,dien,dsin,bst,graphsage,gat,rgcn,hgt,\
    transformer,gmt,gmt_page,gmt_paper"
  - "seed=0,1,2"
