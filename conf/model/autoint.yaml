# AutoInt: stacked self-attention over the fields.
architecture: autoint
