"""Where models meet swarms: validation, the population and the search loop."""
