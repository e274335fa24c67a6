"""From files to arrays: schema, readers, encoders, splits and the simulator."""
