"""The lease stream: hands runs to workers, and takes their results under the fence."""
