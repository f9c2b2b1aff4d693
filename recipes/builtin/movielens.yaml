# Matrix factorisation of MovieLens ratings, with row-wise sparse Adam and every tenth held out
model: {name: matrix_factorization, factors: 32, l2: 0.1}
data:
  name: table
  train: datasets/ml-latest-small/ratings.csv
  source: ml-latest-small from https://grouplens.org/datasets/movielens
  ids: [userId, movieId]
  label: rating
  task: regression
  eval_every: 10
  batch_size: 512
optimizer: {name: rowwise_sparse_adam, lr: 0.01}
scheduler: linear
max_duration: 15ep
