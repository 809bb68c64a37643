"""Does the answer agree with what the reasoning concluded?"""
