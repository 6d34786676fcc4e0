"""What a check's author uses: inputs, timing, assertions, notes and helper processes."""
