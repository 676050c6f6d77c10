# Train at one hospital and validate at another. The names are the demo's: put your own in their place.
# One site trains, so nothing masks its updates; naming it under `sites` allows that.
name: dvt-two-hospitals
system: dvt
sites: [harbor]
held_out: hillside
training: {rounds: 24}
