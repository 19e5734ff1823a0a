"""From the results of the checks to a verdict, files and a screen."""
