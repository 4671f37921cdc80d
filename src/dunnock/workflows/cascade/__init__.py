"""`cascade`: combine models so that slow ones see only the hard inputs."""
