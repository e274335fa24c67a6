# Avazu's click-through-rate challenge, as AutoInt and InterHAt use it: all fields are categories,
# rare values are merged, and the split is random. For tabular models only.
root: ???
source: kaggle.com/c/avazu-ctr-prediction
path: train.gz
label: click
context: [
  hour, C1, banner_pos, site_id, site_domain, site_category, app_id, app_domain, app_category,
  device_id, device_ip, device_model, device_type, device_conn_type,
  C14, C15, C16, C17, C18, C19, C20, C21,
]
categorical: [
  hour, C1, banner_pos, site_id, site_domain, site_category, app_id, app_domain, app_category,
  device_id, device_ip, device_model, device_type, device_conn_type,
  C14, C15, C16, C17, C18, C19, C20, C21,
]
min_count: 5
